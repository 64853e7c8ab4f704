//! The data layer of a chat service, in the typed API alone.

use atomdoc::{Page, PageCursor, Result, prelude::*};
use indexmap::{IndexMap, IndexSet};
use uuid::Uuid;

use crate::support::{fails, in_parallel};

fn new_id() -> String {
    Uuid::now_v7().simple().to_string()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "channels")]
#[serde(tag = "channel_type")]
enum Channel {
    SavedMessages {
        #[serde(rename = "_id")]
        #[document(generate = new_id)]
        id: String,
        #[document(unique, set_on_insert)]
        user: String,
    },
    DirectMessage {
        #[serde(rename = "_id")]
        #[document(generate = new_id)]
        id: String,
        #[document(index)]
        recipients: Vec<String>,
        last_message_id: Option<String>,
    },
    Group {
        #[serde(rename = "_id")]
        #[document(generate = new_id)]
        id: String,
        name: String,
        description: Option<String>,
        #[document(index)]
        recipients: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        last_message_id: Option<String>,
    },
    #[document(unique(server, name))]
    Text {
        #[serde(rename = "_id")]
        #[document(generate = new_id)]
        id: String,
        #[document(set_on_insert)]
        server: String,
        name: String,
        description: Option<String>,
        last_message_id: Option<String>,
    },
}

#[derive(Patch)]
#[patch(of = Channel)]
struct ChannelEdit {
    name: Option<String>,
    description: Option<Option<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(tag = "type")]
enum Embed {
    Website { url: String, title: Option<String> },
    Image { url: String, width: u32 },
    None,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Emoji(String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "messages", index(channel, id))]
struct Message {
    #[serde(rename = "_id")]
    #[document(generate = new_id)]
    id: String,
    #[document(set_on_insert)]
    channel: Ref<Channel>,
    content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    embeds: Option<Vec<Embed>>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    reactions: IndexMap<Emoji, IndexSet<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct MemberId {
    server: String,
    user: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "members", index(Self::ID.dot(MemberId::USER)))]
struct Member {
    #[serde(rename = "_id")]
    id: MemberId,
    nickname: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "unreads", unique(user, channel))]
struct Unread {
    user: String,
    channel: Ref<Channel>,
    last_read: Option<String>,
    #[serde(default)]
    mentions: IndexSet<String>,
}

#[derive(Clone)]
struct Chat {
    channels: Repository<Channel>,
    messages: Repository<Message>,
    members: Repository<Member>,
    unreads: Repository<Unread>,
}

impl Chat {
    async fn open(db: &Database) -> Result<Self> {
        let (channels, messages) =
            (db.repository::<Channel>().await?, db.repository::<Message>().await?);
        Ok(Self {
            channels,
            messages,
            members: db.repository::<Member>().await?,
            unreads: db.repository::<Unread>().await?,
        })
    }

    async fn saved_messages(self, user: &str) -> Result<Channel> {
        let create = Channel::update().variant(Channel::SAVED_MESSAGES);
        self.channels.find_one_and_upsert(Channel::by_user(user), create).await
    }

    async fn visible_to(&self, user: &str) -> Result<Vec<Channel>> {
        let memberships = Member::ID.dot(MemberId::USER).eq(user);
        let servers = self.members.distinct(Member::ID.dot(MemberId::SERVER), memberships).await?;
        let visible = Channel::USER.eq(user)
            | Channel::RECIPIENTS.contains(user)
            | Channel::SERVER.is_in(servers);
        self.channels.find(visible).sort(Channel::LAST_MESSAGE_ID.desc()).await
    }

    async fn send(&self, channel: &Channel, content: &str, mentioned: &[&str]) -> Result<Message> {
        let reference = Ref::to(channel);
        let new = NewMessage {
            channel: reference.clone(),
            content: content.into(),
            embeds: None,
            reactions: IndexMap::new(),
        };
        let message = self.messages.create(new).await?;
        let latest = Channel::update().max(Channel::LAST_MESSAGE_ID, &message.id);
        self.channels
            .update_many(!Filter::is(Channel::SAVED_MESSAGES) & &reference, latest)
            .await?;
        let mention = |bulk: atomdoc::action::Bulk<Unread>, user: &&str| {
            let update = Unread::update().add_to_set(Unread::MENTIONS, &message.id);
            bulk.upsert(Unread::by_user_and_channel(*user, &reference), update)
        };
        mentioned.iter().fold(self.unreads.bulk(), mention).await?;
        Ok(message)
    }

    async fn history(
        &self,
        channel: &Channel,
        before: Option<PageCursor>,
    ) -> Result<Page<Message>> {
        self.messages
            .find(Message::CHANNEL.eq(Ref::to(channel)))
            .sort(Message::ID.desc())
            .page(2, before)
            .await
    }

    async fn react(&self, message: &Message, emoji: &str, user: &str) -> Result<Message> {
        let update =
            Message::update().add_to_set(Message::REACTIONS.key(Emoji(emoji.into())), user);
        self.messages.find_one_and_update(Ref::to(message), update).required().await
    }

    async fn acknowledge(&self, user: &str, message: &Message) -> Result<Unread> {
        let read = Unread::update()
            .max(Unread::LAST_READ, &message.id)
            .pull_where(Unread::MENTIONS, element::<String>().lte(&message.id));
        self.unreads
            .find_one_and_upsert(Unread::by_user_and_channel(user, &message.channel), read)
            .await
    }
}

fn text_channel(name: &str) -> NewChannel {
    NewChannel::Text {
        server: "rust".into(),
        name: name.into(),
        description: Some("talk".into()),
        last_message_id: None,
    }
}

#[atomdoc::test]
async fn channels_of_four_kinds(db: Database) -> Result<()> {
    let chat = Chat::open(&db).await?;
    let notes = in_parallel(4, |_| chat.clone().saved_messages("ada"))
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    assert!(notes.iter().all(|it| *it == notes[0]));
    let recipients = vec!["ada".to_owned(), "bob".to_owned()];
    let direct =
        NewChannel::DirectMessage { recipients: recipients.clone(), last_message_id: None };
    let direct = chat.channels.create(direct).await?;
    let group = NewChannel::Group {
        name: "general".into(),
        description: None,
        recipients,
        last_message_id: None,
    };
    let (group, general) =
        (chat.channels.create(group).await?, chat.channels.create(text_channel("general")).await?);
    fails(chat.channels.create(text_channel("general")).await, ErrorKind::DuplicateKey);
    chat.members
        .insert_one(&Member {
            id: MemberId { server: "rust".into(), user: "ada".into() },
            nickname: None,
        })
        .await?;

    for channel in [&group, &notes[0], &general, &direct] {
        chat.send(channel, "hello", &[]).await?;
    }
    let visible = Vec::from_iter(chat.visible_to("ada").await?.iter().map(Ref::to));
    assert_eq!(visible, [&direct, &general, &group, &notes[0]].map(Ref::to));
    assert_eq!(chat.visible_to("bob").await?.len(), 2);
    assert!(
        !chat
            .channels
            .find(Channel::RECIPIENTS.contains("bob"))
            .explain()
            .await?
            .indexes
            .is_empty()
    );

    let body: ChannelEdit =
        serde_json::from_str(r#"{"name": "news", "description": null}"#).expect("it is a patch");
    let edit = |channel| chat.channels.update_one(Ref::to(channel), Channel::update().patch(&body));
    fails(edit(&direct).await, ErrorKind::PreconditionFailed);
    edit(&general).await?;
    let news = chat.channels.get(Channel::by_server_and_name("rust", "news")).await?;
    assert!(matches!(news, Some(Channel::Text { description: None, .. })));
    Ok(())
}

#[atomdoc::test]
async fn messages_with_embeds_reactions_and_unread_marks(db: Database) -> Result<()> {
    let chat = Chat::open(&db).await?;
    let channel = chat.channels.create(text_channel("general")).await?;
    let (first, second) =
        (chat.send(&channel, "one", &["bob"]).await?, chat.send(&channel, "two", &["bob"]).await?);
    chat.send(&channel, "three", &[]).await?;
    let older = chat.history(&channel, chat.history(&channel, None).await?.next).await?;
    assert_eq!(older.items, std::slice::from_ref(&first));

    let embeds = [Embed::None, Embed::Website { url: "a.example".into(), title: None }];
    chat.messages
        .update_one(Ref::to(&first), Message::update().push_each(Message::EMBEDS, embeds))
        .await?;
    let untitled =
        Message::EMBEDS.elem_match(Embed::URL.eq("a.example") & Filter::is(Embed::WEBSITE));
    let titled = Message::update().set(Message::EMBEDS.matched().dot(Embed::TITLE), "A");
    assert_eq!(chat.messages.update_many(untitled, titled).await?.modified, 1);
    assert_eq!(chat.messages.count(Message::EMBEDS.any().dot(Embed::TITLE).eq("A")).await?, 1);

    for (emoji, user) in [("🦀", "bob"), ("👍", "ada"), ("🦀", "bob")] {
        chat.react(&first, emoji, user).await?;
    }
    let reactions = chat.react(&first, "🦀", "ada").await?.reactions;
    assert_eq!(
        Vec::from_iter(reactions.iter().map(|(emoji, users)| (&*emoji.0, users.len()))),
        [("🦀", 2), ("👍", 1)]
    );
    fails(chat.react(&first, "a.b", "eve").await, ErrorKind::InvalidInput);

    assert_eq!(Vec::from_iter(chat.acknowledge("bob", &first).await?.mentions), [&*second.id]);
    chat.acknowledge("eve", &second).await?;
    assert_eq!(chat.acknowledge("eve", &first).await?.last_read, Some(second.id));
    Ok(())
}
